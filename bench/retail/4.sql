-- A fourth set of thirty.

-- Q1 one brand's December
select d_year, i_brand, sum(ss_ext_sales_price) from date_dim, store_sales, item
where d_date_sk = ss_sold_date_sk and ss_item_sk = i_item_sk and i_manufact_id = 128 and d_moy = 12
group by d_year, i_brand order by 1, 2;

-- Q2 year to date, by category
select i_category, d_moy, sum(sum(cs_net_paid)) over (partition by i_category order by d_moy)
from catalog_sales, item, date_dim where cs_item_sk = i_item_sk and cs_sold_date_sk = d_date_sk and d_year = 2001
group by i_category, d_moy order by 1, 2;

-- Q3 new and returning buyers by month
with firsts as (select ws_bill_customer_sk customer, min(ws_sold_date_sk) first_day from web_sales group by ws_bill_customer_sk)
select d_month_seq, count(distinct case when ws_sold_date_sk = first_day then customer end),
  count(distinct case when ws_sold_date_sk > first_day then customer end)
from web_sales, firsts, date_dim where ws_bill_customer_sk = customer and ws_sold_date_sk = d_date_sk
group by d_month_seq order by 1;

-- Q4 customers who left
select c_birth_country, count(*) from customer
where c_customer_sk in (select ss_customer_sk from store_sales where ss_sold_date_sk < 2451180)
  and not exists (select 1 from store_sales where ss_customer_sk = c_customer_sk and ss_sold_date_sk > 2452275)
group by c_birth_country order by 1;

-- Q5 each line's share of its ticket
select count(*) from (
  select ss_net_paid paid, sum(ss_net_paid) over (partition by ss_ticket_number) ticket from store_sales) t
where paid > ticket * 0.5;

-- Q6 the latest stock of each item
select inv_warehouse_sk, sum(inv_quantity_on_hand) from inventory i
where inv_date_sk = (select max(inv_date_sk) from inventory j where j.inv_item_sk = i.inv_item_sk)
group by inv_warehouse_sk order by 1;

-- Q7 price changes
select count(*), max(price - earlier) from (
  select ws_list_price price, lag(ws_list_price) over (partition by ws_item_sk order by ws_sold_date_sk, ws_order_number) earlier
  from web_sales) t where price <> earlier;

-- Q8 a histogram of ticket values
select least(floor(paid / 2000), 25), count(*) from (select sum(ss_net_paid) paid from store_sales group by ss_ticket_number) t
where paid is not null group by least(floor(paid / 2000), 25) order by 1;

-- Q9 promotions against the rest
select case when cs_promo_sk is null then 'none' when cs_promo_sk < 100 then 'early' else 'late' end kind,
  avg(cs_quantity), avg(cs_list_price), avg(cs_coupon_amt), min(cs_net_profit), max(cs_net_profit)
from catalog_sales, customer_demographics where cs_bill_cdemo_sk = cd_demo_sk and cd_gender = 'F'
  and cd_education_status = 'College'
group by case when cs_promo_sk is null then 'none' when cs_promo_sk < 100 then 'early' else 'late' end order by 1;

-- Q10 store against web, day by day
select coalesce(s.dy, w.dy), s.paid, w.paid from
  (select ss_sold_date_sk dy, sum(ss_net_paid) paid from store_sales where ss_sold_date_sk is not null group by ss_sold_date_sk) s
  full join (select ws_sold_date_sk dy, sum(ws_net_paid) paid from web_sales where ws_sold_date_sk is not null group by ws_sold_date_sk) w
  on s.dy = w.dy order by 1;

-- Q11 addresses that look like flats
select ca_state, count(*) from customer, customer_address where c_current_addr_sk = ca_address_sk
  and (lower(ca_location_type) like '%apart%' or ca_suite_number like 'Suite 1%') and c_email_address like '%.edu'
group by ca_state order by 1;

-- Q12 the top five brands of each state
select ca_state, i_brand, total from (
  select ca_state, i_brand, sum(ss_net_paid) total,
    dense_rank() over (partition by ca_state order by sum(ss_net_paid) desc nulls last) place
  from store_sales, customer_address, item where ss_addr_sk = ca_address_sk and ss_item_sk = i_item_sk
  group by ca_state, i_brand) t where place <= 5 order by 1, 2;

-- Q13 frequent returners
select c_last_name, c_first_name, c_customer_sk, returned, bought from customer,
  (select sr_customer_sk, count(*) returned from store_returns group by sr_customer_sk) r,
  (select ss_customer_sk, count(*) bought from store_sales group by ss_customer_sk) s
where sr_customer_sk = c_customer_sk and ss_customer_sk = c_customer_sk and returned > 0.3 * bought and bought > 30
order by c_customer_sk;

-- Q14 one day's takings
select s_store_name, count(*), sum(ss_net_paid) from store_sales, store, date_dim
where ss_store_sk = s_store_sk and ss_sold_date_sk = d_date_sk and d_date = date '2001-11-23'
group by s_store_name order by 1;

-- Q15 weeks of cover
with sold as (select cs_item_sk item, cs_warehouse_sk warehouse, sum(cs_quantity) quantity from catalog_sales
  where cs_sold_date_sk between 2452000 and 2452090 group by cs_item_sk, cs_warehouse_sk)
select warehouse, count(*) from sold, inventory
where inv_item_sk = item and inv_warehouse_sk = warehouse and inv_date_sk between 2452084 and 2452090
  and inv_quantity_on_hand < quantity group by warehouse order by 1;

-- Q16 distinct counts of a table
select count(distinct ws_item_sk), count(distinct ws_bill_customer_sk), count(distinct ws_order_number),
  count(distinct ws_sales_price) from web_sales;

-- Q17 tickets with both books and music
select count(*) from (
  select ss_ticket_number from store_sales, item where ss_item_sk = i_item_sk and i_category in ('Books', 'Music')
  group by ss_ticket_number having count(distinct i_category) = 2) t;

-- Q18 a weighted average of price
select i_class, sum(ws_sales_price * ws_quantity) / sum(ws_quantity), sum(ws_net_profit) / sum(ws_net_paid)
from web_sales, item where ws_item_sk = i_item_sk group by i_class order by 1;

-- Q19 the dearest orders of a quarter
select cs_order_number, cs_item_sk, cs_net_paid_inc_ship_tax, w_warehouse_name from catalog_sales, warehouse, date_dim
where cs_warehouse_sk = w_warehouse_sk and cs_ship_date_sk = d_date_sk and d_quarter_name = '2000Q3'
order by cs_net_paid_inc_ship_tax desc nulls last, 1, 2 fetch first 25 rows only;

-- Q20 every channel as one ledger
select channel, d_year, d_qoy, count(*), sum(amount) from (
  select 'store' channel, ss_sold_date_sk dy, ss_net_paid amount from store_sales
  union all select 'return', sr_returned_date_sk, -sr_return_amt from store_returns
  union all select 'web', ws_sold_date_sk, ws_net_paid from web_sales
  union all select 'catalog', cs_sold_date_sk, cs_net_paid from catalog_sales) ledger, date_dim
where dy = d_date_sk group by rollup (channel, d_year, d_qoy) order by 1, 2, 3;

-- Q21 neighbours
select count(*) from customer a, customer b, customer_address x, customer_address y
where a.c_current_addr_sk = x.ca_address_sk and b.c_current_addr_sk = y.ca_address_sk
  and x.ca_zip = y.ca_zip and x.ca_street_name = y.ca_street_name and a.c_customer_sk < b.c_customer_sk;

-- Q22 the commonest quantity of each store
select ss_store_sk, min(ss_quantity) from (
  select ss_store_sk, ss_quantity, count(*) n, max(count(*)) over (partition by ss_store_sk) most from store_sales
  where ss_quantity is not null group by ss_store_sk, ss_quantity) t where n = most group by ss_store_sk order by 1;

-- Q23 a median beside a mean
select d_year, median(cs_quantity), avg(cs_quantity), count(distinct cs_bill_customer_sk) from catalog_sales, date_dim
where cs_sold_date_sk = d_date_sk group by d_year order by 1;

-- Q24 birthday purchases
select c_birth_month, count(*), sum(ss_net_paid) from store_sales, customer, date_dim
where ss_customer_sk = c_customer_sk and ss_sold_date_sk = d_date_sk and d_moy = c_birth_month and d_dom = c_birth_day
group by c_birth_month order by 1;

-- Q25 lines that do not add up
select count(*), sum(abs(cs_ext_sales_price - cs_sales_price * cs_quantity)) from catalog_sales
where cs_ext_sales_price <> cs_sales_price * cs_quantity or cs_net_paid > cs_ext_list_price
  or round(cs_net_paid + cs_ext_tax, 1) <> round(cs_net_paid_inc_tax, 1);

-- Q26 a four-week average of stock
select count(*) from (
  select inv_quantity_on_hand quantity, avg(inv_quantity_on_hand) over (
    partition by inv_item_sk, inv_warehouse_sk order by inv_date_sk rows between 3 preceding and current row) mean
  from inventory where inv_item_sk <= 4000) t where quantity > 2 * mean;

-- Q27 items that one store alone has not sold
select s_store_sk, count(*) from store, item where i_category = 'Sports' and s_store_sk < 9 and not exists (
  select 1 from store_sales where ss_store_sk = s_store_sk and ss_item_sk = i_item_sk) group by s_store_sk order by 1;

-- Q28 a mailing list
select distinct c_salutation, c_first_name, c_last_name, c_email_address from customer, web_sales, item
where ws_bill_customer_sk = c_customer_sk and ws_item_sk = i_item_sk and i_item_desc like '%children%'
order by c_email_address, 1, 2, 3;

-- Q29 a trend line for each category
select i_category, regr_slope(ss_sales_price, ss_quantity), var_samp(ss_net_profit) from store_sales, item
where ss_item_sk = i_item_sk and ss_sold_date_sk >= 2452276 group by i_category order by 1;

-- Q30 from the web to a store within a month
select d_year, count(distinct ws_order_number) from web_sales w, date_dim where ws_sold_date_sk = d_date_sk and exists (
  select 1 from store_sales where ss_customer_sk = w.ws_bill_customer_sk
    and ss_sold_date_sk between w.ws_sold_date_sk + 1 and w.ws_sold_date_sk + 30) group by d_year order by 1;
