-- Thirty more queries on the same data.

-- Q1 discount bands by year
select d_year, floor(ss_ext_discount_amt / 500) band, count(*) from store_sales, date_dim
where ss_sold_date_sk = d_date_sk group by d_year, floor(ss_ext_discount_amt / 500) order by 1, 2;

-- Q2 share of each class in its category
select i_category, i_class, sum(ws_net_paid), sum(sum(ws_net_paid)) over (partition by i_category)
from web_sales, item where ws_item_sk = i_item_sk group by i_category, i_class order by 1, 2;

-- Q3 days until a return
select sr_returned_date_sk - ss_sold_date_sk waited, count(*) from store_sales, store_returns
where ss_ticket_number = sr_ticket_number and ss_item_sk = sr_item_sk
group by sr_returned_date_sk - ss_sold_date_sk order by 1;

-- Q4 items never returned
select count(*), sum(i_current_price) from item
where i_item_sk not in (select sr_item_sk from store_returns where sr_return_quantity > 70);

-- Q5 large tickets, with the buyer
select c_last_name, c_first_name, ticket, paid from customer, (
  select ss_ticket_number ticket, ss_customer_sk who, sum(ss_net_paid) paid from store_sales
  group by ss_ticket_number, ss_customer_sk having sum(ss_net_paid) > 55000)
where who = c_customer_sk order by paid desc, ticket;

-- Q6 age groups
select floor((2003 - c_birth_year) / 10) age_band, count(distinct c_customer_sk), sum(cs_net_profit)
from catalog_sales, customer where cs_bill_customer_sk = c_customer_sk
group by floor((2003 - c_birth_year) / 10) order by 1;

-- Q7 gifts: billed to one customer, shipped to another
select a.ca_state, b.ca_state, count(*) from catalog_sales, customer_address a, customer_address b
where cs_bill_addr_sk = a.ca_address_sk and cs_ship_addr_sk = b.ca_address_sk and cs_bill_customer_sk <> cs_ship_customer_sk
group by a.ca_state, b.ca_state order by 1, 2;

-- Q8 orders from several warehouses
select count(distinct ws_order_number), sum(ws_ext_ship_cost) from web_sales a
where exists (select 1 from web_sales b where b.ws_order_number = a.ws_order_number and b.ws_warehouse_sk <> a.ws_warehouse_sk)
  and ws_ship_date_sk between 2451500 and 2451900;

-- Q9 falls in stock
select count(*) from (
  select inv_quantity_on_hand - lag(inv_quantity_on_hand) over (partition by inv_item_sk, inv_warehouse_sk order by inv_date_sk) moved
  from inventory where inv_date_sk < 2451200)
where moved < -800;

-- Q10 spread of stock
select inv_warehouse_sk, count(*) from (
  select inv_warehouse_sk from inventory group by inv_warehouse_sk, inv_item_sk
  having max(inv_quantity_on_hand) - min(inv_quantity_on_hand) > 990)
group by inv_warehouse_sk order by 1;

-- Q11 several scalar subqueries
select (select count(*) from store_sales where ss_quantity <= 20), (select sum(ss_net_paid) from store_sales where ss_quantity > 80),
  (select max(cs_net_profit) from catalog_sales), (select count(distinct ws_item_sk) from web_sales)
from store where s_store_sk = 1;

-- Q12 grouping sets over the calendar
select d_year, d_qoy, d_day_name, sum(cs_net_paid), count(*) from catalog_sales, date_dim where cs_sold_date_sk = d_date_sk
group by grouping sets ((d_year, d_qoy), (d_year, d_day_name), ()) order by 1, 2, 3;

-- Q13 revenue by description
select i_item_id, i_item_desc, i_current_price, sum(cs_ext_sales_price) revenue from catalog_sales, item, date_dim
where cs_item_sk = i_item_sk and cs_sold_date_sk = d_date_sk and i_category in ('Books', 'Home', 'Sports')
  and d_date between date '1999-02-01' and date '1999-07-31'
group by i_item_id, i_item_desc, i_current_price order by 1, 2, 3;

-- Q14 dearer than the category
select ca_state, count(*) from customer_address, customer, store_sales, item i
where ca_address_sk = c_current_addr_sk and c_customer_sk = ss_customer_sk and ss_item_sk = i.i_item_sk
  and i.i_current_price > 1.2 * (select avg(j.i_current_price) from item j where j.i_category = i.i_category)
group by ca_state order by 1;

-- Q15 store buyers who skip the catalogue
select count(*) from (
  select ss_customer_sk, ss_sold_date_sk from store_sales except select cs_bill_customer_sk, cs_sold_date_sk from catalog_sales);

-- Q16 all buyers
select count(*) from (
  select ss_customer_sk from store_sales union select cs_bill_customer_sk from catalog_sales
  union select ws_bill_customer_sk from web_sales);

-- Q17 worst losses
select ss_ticket_number, ss_item_sk, ss_net_profit, s_store_name, d_date
from store_sales left join store on ss_store_sk = s_store_sk left join date_dim on ss_sold_date_sk = d_date_sk
order by ss_net_profit, ss_ticket_number, ss_item_sk fetch first 200 rows only;

-- Q18 postcodes
select substr(ca_zip, 1, 2) area, sum(ws_sales_price) from web_sales, customer, customer_address
where ws_bill_customer_sk = c_customer_sk and c_current_addr_sk = ca_address_sk
  and (substr(ca_zip, 1, 3) in ('856', '861', '882', '834') or ca_state in ('CA', 'WA') or ws_sales_price > 250)
group by substr(ca_zip, 1, 2) order by 1;

-- Q19 many conditional totals
select ss_store_sk, count(case when ss_net_profit < 0 then 1 end), sum(case when ss_coupon_amt > 0 then ss_net_paid else 0 end),
  sum(ss_quantity * ss_list_price), sum(ss_quantity * (ss_list_price - ss_wholesale_cost)), max(ss_ext_tax), min(ss_sales_price)
from store_sales group by ss_store_sk order by 1;

-- Q20 running total of each customer
select count(*), max(total) from (
  select sum(cs_net_paid) over (partition by cs_bill_customer_sk order by cs_order_number, cs_item_sk) total from catalog_sales
  where cs_bill_customer_sk is not null);

-- Q21 correlation
select i_category, corr(ss_list_price, ss_wholesale_cost), var_samp(ss_quantity) from store_sales, item
where ss_item_sk = i_item_sk group by i_category order by 1;

-- Q22 repeat purchases
select times, count(*) from (
  select count(*) times from store_sales where ss_customer_sk is not null group by ss_customer_sk, ss_item_sk)
group by times order by 1;

-- Q23 returned, then ordered by catalogue
select i_brand, sum(sr_return_quantity), sum(cs_quantity) from store_returns, catalog_sales, item
where sr_customer_sk = cs_bill_customer_sk and sr_item_sk = cs_item_sk and cs_item_sk = i_item_sk
  and cs_sold_date_sk > sr_returned_date_sk group by i_brand order by 1;

-- Q24 households
select hd_dep_count, hd_vehicle_count, count(*), sum(ss_net_paid) from store_sales, household_demographics, store, date_dim
where ss_hdemo_sk = hd_demo_sk and ss_store_sk = s_store_sk and ss_sold_date_sk = d_date_sk and d_dow in (0, 6)
  and (hd_dep_count = 4 or hd_vehicle_count = 3) and s_number_employees between 220 and 290
group by hd_dep_count, hd_vehicle_count order by 1, 2;

-- Q25 full names
select lower(c_first_name || '.' || c_last_name) login, count(*) times from customer
where c_first_name is not null and c_last_name is not null
group by lower(c_first_name || '.' || c_last_name) order by times desc, login fetch first 25 rows only;

-- Q26 each item's best day
select count(*), sum(sold) from (
  select cs_item_sk what, cs_sold_date_sk day_sold, sum(cs_quantity) sold from catalog_sales group by cs_item_sk, cs_sold_date_sk) a
where sold = (
  select max(sold) from (
    select cs_item_sk what, sum(cs_quantity) sold from catalog_sales group by cs_item_sk, cs_sold_date_sk) b
  where b.what = a.what);

-- Q27 customers with and without orders
select c_birth_country, count(*), count(paid), sum(paid) from customer
  left join (select ws_bill_customer_sk who, sum(ws_net_paid) paid from web_sales group by ws_bill_customer_sk) w on who = c_customer_sk
group by c_birth_country order by 1;

-- Q28 the same week a year apart
with weekly as (
  select d_week_seq week_no, ss_store_sk shop, sum(ss_sales_price) sold from store_sales, date_dim
  where ss_sold_date_sk = d_date_sk group by d_week_seq, ss_store_sk)
select a.shop, sum(a.sold - b.sold) from weekly a, weekly b where a.shop = b.shop and a.week_no = b.week_no + 52
group by a.shop order by 1;

-- Q29 an extract
select ws_order_number, ws_item_sk, i_product_name, c_email_address, ws_net_paid from web_sales, item, customer
where ws_item_sk = i_item_sk and ws_bill_customer_sk = c_customer_sk and ws_quantity > 90 order by ws_order_number, ws_item_sk;

-- Q30 education and credit
select cd_education_status, cd_credit_rating, count(*) from customer, customer_demographics
where c_current_cdemo_sk = cd_demo_sk and (
  exists (select 1 from web_sales where ws_bill_customer_sk = c_customer_sk and ws_sold_date_sk between 2452000 and 2452100)
  or exists (select 1 from catalog_sales where cs_ship_customer_sk = c_customer_sk and cs_sold_date_sk between 2452000 and 2452100))
group by cd_education_status, cd_credit_rating order by 1, 2;
